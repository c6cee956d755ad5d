# Grafana's data source for the Prometheus of compose.yaml, which asks for a password.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    isDefault: true
    basicAuth: true
    basicAuthUser: admin
    secureJsonData:
      basicAuthPassword: $GF_SECURITY_ADMIN_PASSWORD
    jsonData:
      timeInterval: 15s
