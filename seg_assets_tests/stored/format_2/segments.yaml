# No setting here depends on today's date.
timezone: Europe/Paris
connections:
  shop: {url: "sqlite:///shop.db"}
  warehouse: {url: "sqlite:///warehouse.db"}
  partners: {accounts: [de, fr]}
  bus: {url: "${STORED_KAFKA_URL}"}
tables:
  ranged:
    source: {connection: shop, table: orders}
    segmentation: {type: range, column: id, lower: 1, upper: 12, partitions: 3}
    perimeter: {column: day, dateMin: 2024-01-03, dateMax: 2024-01-04}
  daily:
    source: {connection: shop, table: orders}
    segmentation: {type: workflow_dates, column: day, start: 2024-01-01}
    perimeter: {dateMin: 2024-01-01, dateMax: 2024-01-04}
    destination: {connection: warehouse, table: orders}
    history: true
  stock:
    source: {connection: shop, table: stock}
    segmentation: {type: predefined_set, column: country, values: [DE, ES, FR]}
    types: {items: bigint}
  prices:
    source: {path: inbox/, settle_seconds: 0}
    segmentation: {type: files, values: ["*.csv"]}
  ads:
    source: {connection: partners, function: "stored_sources:ads"}
    segmentation: {type: workflow_dates, start: 2024-01-01}
    perimeter: {dateMin: 2024-01-01, dateMax: 2024-01-02}
  every_type:
    source: {function: "stored_sources:every_type"}
  clicks:
    source: {connection: bus, topic: clicks}
transforms:
  totals:
    sql: select day, sum(amount) as amount from daily group by 1
