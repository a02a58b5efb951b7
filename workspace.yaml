# `dagster dev` in this folder shows the demo, which it writes to seg-assets-demo/.
load_from:
  - python_module:
      module_name: seg_assets.demo.location
      location_name: seg-assets-demo
