-- The work of TPC-H's query 1.
select sum(quantity) as sum_qty,
       sum(extendedprice) as sum_base_price,
       sum(extendedprice * (1 - discount)) as sum_disc_price,
       sum(extendedprice * (1 - discount) * (1 + tax)) as sum_charge,
       avg(quantity) as avg_qty,
       avg(extendedprice) as avg_price,
       avg(discount) as avg_disc,
       count(*) as count_order
from lineitem
where shipdate <= date '1998-09-02'
group by returnflag, linestatus
