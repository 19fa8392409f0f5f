configs:
- config_name: "default"
  "description": "Contents 53fd0aa07e8b64829932ad942238a3dc"
  data_files:
  - split: "train"
    path:
    - "january/january.parquet"
# Written by crawlsift, which leaves it alone once it is edited: 5884ec2da528aa80
