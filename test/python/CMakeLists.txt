if(TARGET kernsmith_python)
  kernsmith_pytest(python test_module.py test_neighbours.py test_ops.py ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
