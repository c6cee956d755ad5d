global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - syclscope.rules.yml

scrape_configs:
  # The alerts and the dashboards find the collectors by "syclscope" in this name.
  - job_name: syclscope
    authorization:
      # Put the collectors' metrics token in this file. Until then they give their nodes' totals and health only.
      credentials_file: metrics.token
    # For collectors on other hosts, which have a metrics_tls_file:
    # scheme: https
    # tls_config: {ca_file: metrics.crt, server_name: syclscope}
    static_configs:
      # One for each node.
      - targets: ["127.0.0.1:9469"]
