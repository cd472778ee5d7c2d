global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: driftwire
    static_configs:
      - targets: ["worker-1:7468", "worker-2:7468"]
