# A job that its node's collector records. The image needs no change, only glibc 2.28 or later.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: your-image
          env:
            - {name: XPTI_TRACE_ENABLE, value: "1"}
            - {name: XPTI_FRAMEWORK_DISPATCHER, value: /opt/syclscope/lib/libsyclscope.so}
            - {name: XPTI_SUBSCRIBERS, value: /opt/syclscope/lib/libsyclscope.so}
            - {name: UR_ENABLE_LAYERS, value: UR_LAYER_TRACING}
            - {name: LD_PRELOAD, value: /opt/syclscope/lib/libsyclscope.so}
            - {name: SYCLSCOPE_ENDPOINT, value: "unix:/run/syclscope/collector.sock"}
            - {name: KOKKOS_TOOLS_LIBS, value: /opt/syclscope/lib/libsyclscope.so}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          volumeMounts:
            - {name: syclscope-library, mountPath: /opt/syclscope/lib, readOnly: true}
            # The directory, since a collector that restarts makes a new socket. Connecting needs no write access to it.
            - {name: syclscope-socket, mountPath: /run/syclscope, readOnly: true}
            # A folder for this pod alone, which also hides the other pods' journals in the directory above.
            - {name: syclscope-spool, mountPath: /run/syclscope/collector.sock.spool, subPathExpr: $(POD_UID)}
      volumes:
        # With this type, the pod waits until the node's collector has made them.
        - {name: syclscope-library, hostPath: {path: /opt/syclscope/lib, type: Directory}}
        - {name: syclscope-socket, hostPath: {path: /run/syclscope, type: Directory}}
        - {name: syclscope-spool, hostPath: {path: /run/syclscope/collector.sock.spool, type: Directory}}
