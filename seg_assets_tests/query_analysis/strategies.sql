-- mapping: on t
select id, x * 2 as y from t where x > 0;
with a as (select * from t), b as (from a) select * from (from b);
select * replace (x + 1 as x) from t;
select id, unnest([1, 2]), list_sum([x, 1]) from t;
select id from t union all select x from t;
with l as (select * from t) select * from l;
with t as (select * from t where x > 0) select * from t;

-- mapping: on l
with t as (select * from l) select * from t;
select * from l left join t using (k);
select * from t right join l using (k);

-- mapping: on l, t
select k from t union all by name select k from l;

-- mapping: a change in l recomputes the partitions that join to it
select * from t join l using (k);
select * from l join t using (k);
select * from t left join l using (k);
select * from l right join t using (k);
select * from l, t where t.k = l.k and x > 0;
select * from t join l on (ts::date = since::date and name > '');
select * from t join l a using (k) left join l b on a.name = b.k;
with c as (select *, k as code from l where name > '') select * from t left join c on code = t.k;
select * from t asof join l on t.k = l.k and t.ts >= l.since;
select * from t natural join l;
select * from t where k in (select distinct k from l);
select * from t join (select k, count(*) as n from l group by k) using (k);
select * from t semi join l using (k);
select * from t anti join l using (k);

-- mapping: a change in l recomputes everything
select * from t cross join l;
select * from t asof join l on t.ts >= l.since;
select * from t asof join (select since as ts from l) using (ts);
select * from t join l on t.k = l.k or x = 1;
select * from t join l on t.k is not distinct from l.k;
select * from t join l on lower(t.k) = l.k;
select * from t left join l on x > 0 where t.k = l.k;
select * from t join l a using (k), l b;
select * from t join l using (k) where x > (select count(*) from l);
select * from t join (select upper(k) as k from l) using (k);
select * from t, (select 'a' as k) join l using (k);
select * from (select * replace ('a' as k) from t) join l using (k);
select * from t where k not in (select k from l);
select * from t where k in (select k from l) or x = 1;
select * from t where k in (select max(k) from l group by name);
select * from t join (select k, count(*) as n from l group by rollup (k)) using (k);
select * from t join (select k from l group by k having count(*) > (select count(*) / 9 from l)) using (k);
select (select max(name) from l where l.k = t.k) from t;

-- timestamp: GROUP BY DATE_TRUNC('MONTH', ts)
select date_trunc('month', ts), count(*) from t group by 1;
select date_trunc('month', ts) as m, count(*) from t group by m;
select date_trunc('month', ts), unnest([1, 2]), max(columns('x')) from t group by 1;
select k, date_trunc('month', ts) as m, sum(x) from t group by all;
select count(distinct k) from t group by date_trunc('month', ts) having sum(x) > 0;
select year(ts), date_trunc('month', ts), count(*) from t group by all;
select date_trunc('month', ts) as ts, histogram(x) from t group by ts;
with a as (select date_trunc('month', ts) as m, sum(x) as s from t group by 1) from a where s > 0;
select date_trunc('month', ts), name, count(*) from t left join l using (k) group by all;
select date_trunc('month', ts), count(*) from (select * replace (0 as x) from t) group by 1;
select date_trunc('month', ts), count(*) from (select * exclude (x) from t) group by 1;
select date_trunc('month', ts), count(*) from (select ts from t union all select since from l) group by 1;

-- timestamp: GROUP BY
select trunc(d, 'MM'), count(*) from t group by 1;
select ts::date, count(*) from t group by 1;
select date(ts), count(*) from t group by 1;
select d, k, count(*) from t group by d, k;
select year(ts), month(ts), count(*) from t group by all;
select extract(year from d), count(*) from t group by 1;
select date_part('year', d), count(*) from t group by 1;
select strftime(ts, '%Y-%m'), count(*) from t group by 1;
select strftime('%d/%m/%y', ts), count(*) from t group by 1;
select time_bucket(interval 15 minute, ts), count(*) from t group by 1;
select time_bucket('2 weeks', d, date '2024-01-01'), count(*) from t group by 1;
select time_bucket(interval '1 day', zoned, 'Asia/Tokyo'), count(*) from l group by 1;
select m, count(*) from (select *, date_trunc('week', ts) as m from t) group by m;

-- full_reduction: no truncated date or time
select k, count(*) from t group by k;
select k, list(x) from t group by k;
select ts, count(*) from t group by ts;
select month(ts), count(*) from t group by 1;
select strftime(ts, '%A'), count(*) from t group by 1;
select strftime(ts, k), count(*) from t group by 1;
select time_bucket(interval (x) day, ts), count(*) from t group by 1;
select time_bucket(interval 1 day, zoned, name), count(*) from l group by 1;
select time_bucket(interval 5 hour, ts), count(*) from (select ts from t union all select since::date from l) group by 1;
select trunc(x), count(*) from t group by 1;
select d, count(*) from (select ts as d from t) group by d;
select d, count(*) from (select * replace (d + x as d) from t) group by d;
select d, count(*) from (select * exclude (d), ts as d from t) group by d;
select d, count(*) from (select d, x from t) s(x, d) group by d;
select d, count(*) from (select s.* from (select {d: x} as s, d from t)) group by d;
select d, count(*) from (select unnest({d: x}), d from t) group by d;
select a::date, count(*) from (select ts as b, ts as a from t union all select since as c, since + interval 9 day as c from l) group by 1;
select date_trunc('hour', ts), count(*) from (select ts from t union all select zoned from l) group by 1;

-- full_reduction: unit is not a constant
select date_trunc(k, ts), count(*) from t group by 1;
select time_bucket(interval 1 day, zoned, utc), count(*) from (select *, name as utc from l) group by 1;

-- full_reduction: ORDER BY
select * from t order by x;
select k, list(x) from t group by k order by k;
select * from t order by x limit 3;
select * from (select * from t order by x);
select date_trunc('month', ts), count(*) from t group by 1 order by 1;

-- full_reduction: LIMIT
with a as (select * from t limit 3) select * from a;
select * from t where k in (select k from l limit 1);

-- full_reduction: DISTINCT
select distinct k from t;
select * from (select distinct k from t);
select distinct on (k) * from t;

-- full_reduction: a window function
select lag(x) over (partition by k order by ts) from t;
select * from t qualify row_number() over (partition by k) = 1 order by k;

-- full_reduction: with no GROUP BY
select sum(x) from t;
select * from (select max(x) from t);

-- full_reduction: may aggregate the outer query
select (select sum(t.x)) from t;
select (select sum(x) from l where k = 'a') from t;

-- full_reduction: reads t again
select * from t a join t b using (k);
select * from t where x > (select avg(x) from t);
with a as (from t) select * from a join t using (id);
select k from t union all select l.k from l left join t using (k);

-- full_reduction: FULL
select * from t full join l using (k);

-- full_reduction: POSITIONAL
select * from t positional join l;

-- full_reduction: UNION without ALL
select k from t union select k from l;

-- full_reduction: EXCEPT
select k from t except select k from l;

-- full_reduction: grouping sets
select d, count(*) from t group by rollup (d);
select d, k, count(*) from t group by cube (d, k);
select d, count(*) from t group by grouping sets ((d), ());

-- full_reduction: sampling
select * from t using sample 10%;
select * from t tablesample reservoir(5 rows);

-- full_reduction: PIVOT
pivot t on k using sum(x);

-- full_reduction: not known, mystery
select mystery(x) from t;

-- full_reduction: not known to ignore the order
select geomean(x) from t;
select d, string_agg(k, ',') from t group by d;

-- full_reduction: may give another result
select random() from t;
select now(), uuid() from t;
select * from t where d < current_date;
select ago(interval 1 day) from t;
