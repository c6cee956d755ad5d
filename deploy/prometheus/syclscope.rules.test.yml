# promtool test rules syclscope.rules.test.yml
rule_files:
  - syclscope.rules.yml

tests:
  - name: lasting growth alerts, and a ramp or a trickle does not
    interval: 1m
    input_series:
      - series: syclscope_growth_bytes_per_second{instance="n1", executable="train", process="7a", function="remember", file="a.cpp", line="9"}
        values: 2097152x30
      - series: syclscope_growth_bytes_per_second{instance="n1", executable="other", pid="other", process="other"}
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
          - exp_labels: { severity: warning, instance: n1, executable: train, process: 7a, function: remember, file: a.cpp, line: 9 }
            exp_annotations:
              summary: train takes 2MiB more each second in remember at a.cpp:9
              description: "On n1, run: syclscope show 7a"
              dashboard: /d/syclscope-job?var-node=n1&var-process=7a&from=-3600000&to=now
          - exp_labels: { severity: warning, instance: n1, executable: other, pid: other, process: other }
            exp_annotations:
              summary: other takes 1MiB more each second
              description: "On n1, run: syclscope ps"
              dashboard: /d/syclscope-job?var-node=n1&var-process=other&from=-3600000&to=now

  - name: time to full alerts within half an hour of the end
    interval: 1m
    input_series:
      - series: syclscope_time_to_full_seconds{instance="n1", executable="train", process="7a", function="remember", file="a.cpp", line="9"}
        values: 2400-60x30
    alert_rule_test:
      - { alertname: SyclscopeOutOfMemorySoon, eval_time: 12m }
      - alertname: SyclscopeOutOfMemorySoon
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: n1, executable: train, process: 7a, function: remember, file: a.cpp, line: 9 }
            exp_annotations:
              summary: train fills its device in 20m 0s, from remember at a.cpp:9
              description: "On n1, run: syclscope show 7a"
              dashboard: /d/syclscope-job?var-node=n1&var-process=7a&from=-3600000&to=now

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
      - series: syclscope_finding_cases{instance="n1", executable="train", process="7a", finding="failed_allocation", function="grow"}
        values: _ _ 1x28 2x10
      - series: syclscope_finding_cases{instance="n1", executable="train", process="7a", finding="churn", function="step"}
        values: 1000+1000x40
    alert_rule_test:
      - alertname: SyclscopeAllocationFailed
        eval_time: 3m
        exp_alerts: &failed
          - exp_labels: { severity: critical, instance: n1, executable: train, process: 7a, finding: failed_allocation, function: grow }
            exp_annotations:
              summary: train failed to allocate memory in grow
              description: "On n1, run: syclscope show 7a"
              dashboard: /d/syclscope-job?var-node=n1&var-process=7a&from=-3600000&to=now
      - { alertname: SyclscopeAllocationFailed, eval_time: 20m }
      - { alertname: SyclscopeAllocationFailed, eval_time: 33m, exp_alerts: *failed }

  - name: a misuse, a lost device and an excess alert, and a leak does not
    interval: 1m
    input_series:
      - { series: 'syclscope_finding_cases{instance="n1", executable="train", process="7a", finding="freed_in_flight", function="step"}', values: 1x30 }
      - { series: 'syclscope_finding_cases{instance="n1", executable="train", process="7a", finding="leak"}', values: 1x30 }
      - { series: 'syclscope_finding_cases{instance="n1", executable="train", process="7a", finding="device_lost", device="1"}', values: 1x30 }
      - { series: 'syclscope_finding_bytes{instance="n1", executable="train", process="7a", finding="over_capacity", device="1"}', values: 2048x30 }
    alert_rule_test:
      - alertname: SyclscopeMemoryMisused
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, executable: train, process: 7a, finding: freed_in_flight, function: step }
            exp_annotations:
              summary: train misused memory (freed_in_flight) in step
              description: &show "On n1, run: syclscope show 7a"
              dashboard: &job /d/syclscope-job?var-node=n1&var-process=7a&from=-3600000&to=now
      - alertname: SyclscopeDeviceLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: n1, executable: train, process: 7a, finding: device_lost, device: 1 }
            exp_annotations: { summary: train lost device 1, description: *show, dashboard: *job }
      - alertname: SyclscopeOverCapacity
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, executable: train, process: 7a, finding: over_capacity, device: 1 }
            exp_annotations: { summary: train has had 2kiB more than fits on device 1, description: *show, dashboard: *job }
      - { alertname: SyclscopeMemoryMisused, eval_time: 20m }
      - { alertname: SyclscopeOverCapacity, eval_time: 20m }

  - name: much mirrored memory alerts, and a little does not
    interval: 1m
    input_series:
      - { series: 'syclscope_mirrored_bytes{instance="n1", executable="train", process="7a", device="0"}', values: 2147483648x30 }
      - { series: 'syclscope_mirrored_bytes{instance="n1", executable="train", process="7a", device="1"}', values: 1048576x30 }
    alert_rule_test:
      - alertname: SyclscopeMemoryMirrored
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: info, instance: n1, executable: train, process: 7a, device: 0 }
            exp_annotations:
              summary: train mirrors 2GiB of device 0 for other cards, which can cost as much host memory
              description: *show
              dashboard: *job

  - name: an idle cache alerts, unless the tensors need it at their peak or the device has room
    interval: 1m
    input_series:
      - { series: 'syclscope_tensor_bytes{instance="n1", executable="train", process="7a", device="0"}', values: 100x40 }
      - { series: 'syclscope_idle_cache_bytes{instance="n1", executable="train", process="7a", device="0"}', values: 700x40 }
      - { series: 'syclscope_tensor_peak_bytes{instance="n1", executable="train", process="7a", device="0"}', values: 200x40 }
      - { series: 'syclscope_process_device_info{instance="n1", process="7a", device="0", uuid="u0"}', values: 1x40 }
      - { series: 'syclscope_device_memory_bytes{instance="n1", uuid="u0"}', values: 1000x40 }
      - { series: 'syclscope_device_used_bytes{instance="n1", uuid="u0"}', values: 950x40 }
      - { series: 'syclscope_tensor_bytes{instance="n1", executable="train", process="7a", device="1"}', values: 100x40 }
      - { series: 'syclscope_idle_cache_bytes{instance="n1", executable="train", process="7a", device="1"}', values: 700x40 }
      - { series: 'syclscope_tensor_peak_bytes{instance="n1", executable="train", process="7a", device="1"}', values: 800x40 }
      - { series: 'syclscope_process_device_info{instance="n1", process="7a", device="1", uuid="u1"}', values: 1x40 }
      - { series: 'syclscope_device_memory_bytes{instance="n1", uuid="u1"}', values: 1000x40 }
      - { series: 'syclscope_device_used_bytes{instance="n1", uuid="u1"}', values: 950x40 }
      - { series: 'syclscope_tensor_bytes{instance="n1", executable="train", process="7a", device="2"}', values: 100x40 }
      - { series: 'syclscope_idle_cache_bytes{instance="n1", executable="train", process="7a", device="2"}', values: 700x40 }
      - { series: 'syclscope_tensor_peak_bytes{instance="n1", executable="train", process="7a", device="2"}', values: 200x40 }
      - { series: 'syclscope_process_device_info{instance="n1", process="7a", device="2", uuid="u2"}', values: 1x40 }
      - { series: 'syclscope_device_memory_bytes{instance="n1", uuid="u2"}', values: 1000x40 }
      - { series: 'syclscope_device_used_bytes{instance="n1", uuid="u2"}', values: 800x40 }
    alert_rule_test:
      - alertname: SyclscopeCacheIdle
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: info, instance: n1, executable: train, process: 7a, device: 0 }
            exp_annotations:
              summary: PyTorch's cache in train keeps 600B more than its tensors ever needed, and device 0 is nearly full
              description: *show
              dashboard: *job

  # These have no `process`, as from a collector of the first release.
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
              dashboard: /d/syclscope-job?var-node=n1&var-pid=1&from=-3600000&to=now
          - exp_labels: { severity: warning, instance: n1, executable: train, pid: 2, signal: unknown }
            exp_annotations:
              summary: "train was killed while it held 1kiB (signal: unknown)"
              description: "On n1, run: syclscope show 2"
              dashboard: /d/syclscope-job?var-node=n1&var-pid=2&from=-3600000&to=now
      - { alertname: SyclscopeKilledHoldingMemory, eval_time: 7m }

  - name: drops and failed writes alert
    interval: 1m
    input_series:
      - { series: 'syclscope_process_dropped_events_total{instance="n1", executable="train", process="7a"}', values: 0 0 500x10 }
      - { series: 'syclscope_collector_dropped_events_total{instance="n1"}', values: 0 0 500x10 }
      - { series: 'syclscope_collector_dropped_events_total{instance="n2"}', values: 0 0 500x10 }
      - { series: 'syclscope_collector_store_failures_total{instance="n1"}', values: 0 0 3x10 }
    alert_rule_test:
      - { alertname: SyclscopeEventsDropped, eval_time: 1m }
      - alertname: SyclscopeEventsDropped
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, executable: train, process: 7a }
            exp_annotations:
              summary: train lost 500 events, and gets no growth alert from now on
              description: "On n1, run: syclscope show 7a"
              dashboard: /d/syclscope-job?var-node=n1&var-process=7a&from=-3600000&to=now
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
