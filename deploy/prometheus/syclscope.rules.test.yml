# promtool test rules syclscope.rules.test.yml
rule_files:
  - syclscope.rules.yml

tests:
  - name: lasting growth alerts, and a ramp or a trickle does not
    interval: 1m
    input_series:
      - series: syclscope_growth_bytes_per_second{instance="n1", executable="train", pid="7", function="remember", file="a.cpp", line="9"}
        values: 2097152x30
      - series: syclscope_growth_bytes_per_second{instance="n1", executable="other", pid="other"}
        values: 1048576x30
      - series: syclscope_growth_bytes_per_second{instance="n1", executable="load", pid="8"}
        values: 2097152x8 stale
      - series: syclscope_growth_bytes_per_second{instance="n1", executable="trickle", pid="9"}
        values: 100x30
    alert_rule_test:
      - { alertname: SyclscopeMemoryGrowing, eval_time: 8m }
      - alertname: SyclscopeMemoryGrowing
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, executable: train, pid: 7, function: remember, file: a.cpp, line: 9 }
            exp_annotations:
              summary: train takes 2MiB more each second in remember at a.cpp:9
              description: "On n1, run: syclscope show 7"
              dashboard: /d/syclscope-job?var-node=n1&var-pid=7
          - exp_labels: { severity: warning, instance: n1, executable: other, pid: other }
            exp_annotations:
              summary: other takes 1MiB more each second
              description: "On n1, run: syclscope ps"
              dashboard: /d/syclscope-job?var-node=n1&var-pid=other

  - name: time to full alerts within half an hour of the end
    interval: 1m
    input_series:
      - series: syclscope_time_to_full_seconds{instance="n1", executable="train", pid="7", function="remember", file="a.cpp", line="9"}
        values: 2400-60x30
    alert_rule_test:
      - { alertname: SyclscopeOutOfMemorySoon, eval_time: 12m }
      - alertname: SyclscopeOutOfMemorySoon
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: n1, executable: train, pid: 7, function: remember, file: a.cpp, line: 9 }
            exp_annotations:
              summary: train fills its device in 20m 0s, from remember at a.cpp:9
              description: "On n1, run: syclscope show 7"
              dashboard: /d/syclscope-job?var-node=n1&var-pid=7

  - name: a filling device alerts unless it is level or a call site explains it
    interval: 1m
    input_series:
      - { series: 'syclscope_device_memory_bytes{instance="n1", pci_address="a"}', values: 2100x30 }
      - { series: 'syclscope_device_used_bytes{instance="n1", pci_address="a"}', values: 0+60x30 }
      - { series: 'syclscope_device_memory_bytes{instance="n1", pci_address="b"}', values: 2100x30 }
      - { series: 'syclscope_device_used_bytes{instance="n1", pci_address="b"}', values: 2100x30 }
      - { series: 'syclscope_device_memory_bytes{instance="n2", pci_address="a"}', values: 2100x30 }
      - { series: 'syclscope_device_used_bytes{instance="n2", pci_address="a"}', values: 0+60x30 }
      - { series: 'syclscope_time_to_full_seconds{instance="n2"}', values: 600x30 }
    alert_rule_test:
      - alertname: SyclscopeDeviceFillingUp
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: n1, pci_address: a }
            exp_annotations:
              summary: The device at a is full in 15m 0s
              description: "On n1, run: syclscope top"

  - name: a failure alerts from its first sample, goes quiet, and alerts again at the next
    interval: 1m
    input_series:
      - series: syclscope_finding_cases{instance="n1", executable="train", pid="7", finding="failed_allocation", function="grow"}
        values: _ _ 1x28 2x10
      - series: syclscope_finding_cases{instance="n1", executable="train", pid="7", finding="churn", function="step"}
        values: 1000+1000x40
    alert_rule_test:
      - alertname: SyclscopeAllocationFailed
        eval_time: 3m
        exp_alerts: &failed
          - exp_labels: { severity: critical, instance: n1, executable: train, pid: 7, finding: failed_allocation, function: grow }
            exp_annotations:
              summary: train failed to allocate memory in grow
              description: "On n1, run: syclscope show 7"
              dashboard: /d/syclscope-job?var-node=n1&var-pid=7
      - { alertname: SyclscopeAllocationFailed, eval_time: 20m }
      - { alertname: SyclscopeAllocationFailed, eval_time: 33m, exp_alerts: *failed }

  - name: a kill alerts unless it was asked for or held nothing
    interval: 1m
    input_series:
      - { series: 'syclscope_killed_bytes{instance="n1", executable="train", pid="1", signal="SIGKILL"}', values: 1073741824x5 stale }
      - { series: 'syclscope_killed_bytes{instance="n1", executable="train", pid="2", signal="unknown"}', values: 1024x5 stale }
      - { series: 'syclscope_killed_bytes{instance="n1", executable="train", pid="3", signal="SIGTERM"}', values: 1024x5 stale }
      - { series: 'syclscope_killed_bytes{instance="n1", executable="train", pid="4", signal="SIGINT"}', values: 1024x5 stale }
      - { series: 'syclscope_killed_bytes{instance="n1", executable="train", pid="5", signal="SIGKILL"}', values: 0x5 stale }
    alert_rule_test:
      - alertname: SyclscopeKilledHoldingMemory
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, executable: train, pid: 1, signal: SIGKILL }
            exp_annotations:
              summary: "train was killed while it held 1GiB (signal: SIGKILL)"
              description: "On n1, run: syclscope show 1"
              dashboard: /d/syclscope-job?var-node=n1&var-pid=1
          - exp_labels: { severity: warning, instance: n1, executable: train, pid: 2, signal: unknown }
            exp_annotations:
              summary: "train was killed while it held 1kiB (signal: unknown)"
              description: "On n1, run: syclscope show 2"
              dashboard: /d/syclscope-job?var-node=n1&var-pid=2
      - { alertname: SyclscopeKilledHoldingMemory, eval_time: 7m }

  - name: drops and failed writes alert
    interval: 1m
    input_series:
      - { series: 'syclscope_process_dropped_events_total{instance="n1", executable="train", pid="7"}', values: 0 0 500x10 }
      - { series: 'syclscope_collector_dropped_events_total{instance="n1"}', values: 0 0 500x10 }
      - { series: 'syclscope_collector_dropped_events_total{instance="n2"}', values: 0 0 500x10 }
      - { series: 'syclscope_collector_store_failures_total{instance="n1"}', values: 0 0 3x10 }
    alert_rule_test:
      - { alertname: SyclscopeEventsDropped, eval_time: 1m }
      - alertname: SyclscopeEventsDropped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, executable: train, pid: 7 }
            exp_annotations:
              summary: train lost 500 events, and gets no growth alert from now on
              description: "On n1, run: syclscope show 7"
              dashboard: /d/syclscope-job?var-node=n1&var-pid=7
      - alertname: SyclscopeNodeDropsEvents
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n2 }
            exp_annotations:
              summary: Processes lost events, and get no growth alert from now on
              description: "On n2, run: syclscope ps"
      - alertname: SyclscopeCannotStore
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: n1 }
            exp_annotations:
              summary: The collector cannot write to its data directory, which may be full
              description: "On n1, run: syclscope doctor"
      - { alertname: SyclscopeCannotStore, eval_time: 10m }

  - name: a scrape that lacks the token alerts
    interval: 1m
    input_series:
      - { series: 'syclscope_scrape_restricted{instance="n1"}', values: 1x3 }
      - { series: 'syclscope_scrape_restricted{instance="n2"}', values: 0x3 }
    alert_rule_test:
      - alertname: SyclscopeScrapeRestricted
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: n1 }
            exp_annotations:
              summary: The collector does not show Prometheus its users' processes, so no alert about them can fire
              description: Give the scrape job the token in the metrics_token_file of the collector on n1

  - name: a collector that stays down alerts, and a restart or another service does not
    interval: 1m
    input_series:
      - { series: 'up{job="monitoring/syclscope", instance="n1"}', values: 1 0x10 }
      - { series: 'up{job="syclscope", instance="n2"}', values: 1x5 0 0 1x5 }
      - { series: 'up{job="node", instance="n3"}', values: 0x11 }
    alert_rule_test:
      - alertname: SyclscopeCollectorDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: monitoring/syclscope, instance: n1 }
            exp_annotations:
              summary: The collector does not answer
              description: "On n1, run: syclscope doctor"
