rule_files: [../../deploy/chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tranche_scheduler_leader{pod="a"}', values: 1x20 0x20}
      - {series: 'tranche_scheduler_leader{pod="b"}', values: 0x40}
      - {series: 'tranche_scheduler_pending_pods{namespace="long"}', values: 2x40}
      - {series: 'tranche_scheduler_pending_pods{namespace="brief"}', values: 2x5 stale}
      - {series: 'tranche_gpu_healthy{device_index="0"}', values: 1x40}
      - {series: 'tranche_gpu_healthy{device_index="1"}', values: 0x40}
      - {series: 'tranche_container_finding{pod="escaped", finding="GpuNoLibrary"}', values: 1x40}
      - {series: 'tranche_container_finding{pod="observed", finding="GpuWouldBeRefused"}', values: 1x40}
      # Each has booked half of a card. One is starved, one is served, and one wants little.
      - {series: 'tranche_container_share_percent{pod="starved"}', values: 50x40}
      - {series: 'tranche_container_gpu_seconds_total{pod="starved"}', values: 0+12x40}
      - {series: 'tranche_container_waited_seconds_total{pod="starved"}', values: 0+48x40}
      - {series: 'tranche_container_share_percent{pod="served"}', values: 50x40}
      - {series: 'tranche_container_gpu_seconds_total{pod="served"}', values: 0+30x40}
      - {series: 'tranche_container_waited_seconds_total{pod="served"}', values: 0+30x40}
      - {series: 'tranche_container_share_percent{pod="light"}', values: 50x40}
      - {series: 'tranche_container_gpu_seconds_total{pod="light"}', values: 0+6x40}
      - {series: 'tranche_container_waited_seconds_total{pod="light"}', values: 0+1x40}
    promql_expr_test:
      - expr: count by (alertname, pod, namespace, device_index) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="TrancheLimitEscaped", pod="escaped"}', value: 1}
          - {labels: '{alertname="TrancheShareNotDelivered", pod="starved"}', value: 1}
          - {labels: '{alertname="TrancheCardUnhealthy", device_index="1"}', value: 1}
          - {labels: '{alertname="TranchePodsPendingForGpu", namespace="long"}', value: 1}
      - expr: count(ALERTS{alertname="TrancheNoLeader", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 1}]
