# A collector for this machine, with Prometheus and Grafana. See docs/deploy.md.
#
# Before Linux 6.15 the kernel tells exit statuses only to the machine's own network. So all three are in it, on loopback.
name: syclscope

services:
  collector:
    image: syclscope:0.1.0
    build: {context: ../.., dockerfile: deploy/container/Containerfile}
    pull_policy: build
    restart: unless-stopped
    command: [collector, --listen=unix:/run/syclscope/collector.sock, --data-dir=/var/lib/syclscope, --metrics=127.0.0.1:9469]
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

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    network_mode: host
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the user admin}
      GF_SERVER_HTTP_ADDR: 127.0.0.1
    network_mode: host
    volumes:
      - ../../dashboards:/var/lib/grafana/dashboards:ro
      - ../../dashboards/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../../dashboards/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana

volumes:
  collector:
  prometheus:
  grafana:
