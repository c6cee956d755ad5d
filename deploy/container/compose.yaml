# A collector for this machine, with Prometheus and Grafana. See docs/deploy.md.
#
# Before Linux 6.15 the kernel tells exit statuses only to the machine's own network. So all three are in it, on loopback.
name: syclscope

services:
  # Every user of the machine reaches loopback, so the collector gets a token and Prometheus a password.
  settings:
    image: debian:13-slim
    command: [sh, /deploy/container/make-settings, /deploy/prometheus, /etc/syclscope]
    environment:
      PASSWORD: &password ${GRAFANA_PASSWORD:?choose a password for the user admin}
    network_mode: none
    volumes:
      - ..:/deploy:ro
      - settings:/etc/syclscope

  collector:
    image: syclscope:0.1.0
    build: {context: ../.., dockerfile: deploy/container/Containerfile}
    pull_policy: build
    restart: unless-stopped
    depends_on: &after-settings
      settings: {condition: service_completed_successfully}
    command:
      - collector
      - --listen=unix:/run/syclscope/collector.sock
      - --data-dir=/var/lib/syclscope
      - --metrics=127.0.0.1:9469
      - --metrics-token-file=/etc/syclscope/metrics.token
    network_mode: host
    pid: host
    read_only: true
    cap_drop: [ALL]
    cap_add: [SETUID, SETGID, SYS_PTRACE, DAC_OVERRIDE, FOWNER, PERFMON, NET_ADMIN]
    # The defaults of AppArmor and SELinux keep a container out of other processes' /proc.
    security_opt: ["no-new-privileges:true", "apparmor=unconfined", "label=disable"]
    # With a base image that has Intel's driver:
    # devices: [/dev/dri]
    volumes:
      - /run/syclscope:/run/syclscope
      - collector:/var/lib/syclscope
      - settings:/etc/syclscope:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    depends_on: *after-settings
    command:
      - --config.file=/etc/syclscope/prometheus.yml
      - --web.config.file=/etc/syclscope/web.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    network_mode: host
    volumes:
      - settings:/etc/syclscope:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: *password
      GF_SERVER_HTTP_ADDR: 127.0.0.1
    network_mode: host
    volumes:
      - ../../dashboards:/var/lib/grafana/dashboards:ro
      - ../../dashboards/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - grafana:/var/lib/grafana

volumes:
  settings:
  collector:
  prometheus:
  grafana:
