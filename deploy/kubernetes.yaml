# Simmer replicas behind HAProxy, with one remote cache. docs/team.md explains it.
#
#   kubectl create configmap simmer-haproxy --from-file deploy/haproxy.cfg
#   kubectl create secret generic simmer --from-literal LLAMA_API_KEY=... \
#       --from-literal AWS_ACCESS_KEY_ID=... --from-literal AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f deploy/kubernetes.yaml
#
# First set the image, the model, the bucket and the sizes. Clients then use http://simmer:8080.
# kubectl scale statefulset simmer --replicas N resizes the fleet, up to 64.
#
# An estimate for 1,000 agents, from assumptions and not from measurements:
#
#   The model       Llama 3.1 8B with f16 state, at 128 KiB a token. q8_0 nearly halves every size below.
#   An agent        has 50,000 tokens, of which all share 15,000, so 4.6 GB are its own. Every 30 s it adds 1,000
#                   tokens and gets a reply of 300. That makes 33 turns a second.
#   A replica       prefills 10,000 tokens a second, generates 1,500, imports from RAM at 10 GB/s, and is 70% busy.
#   A turn          takes 0.46 s to import, 0.13 s to prefill and 0.2 s to generate: 0.79 s.
#   Replicas        33.3 x 0.79 / 0.7 = 38. If only the shared tokens were cached, it would take 177.
#   --cache-ram     27 agents x 4.6 GB, and 2 GB that they share: 126 GB for each replica.
#   Uploads         1,600 tokens a turn, as a reply is stored both as generated and as it comes back: 7 GB/s in all.
#   The bucket      keeps all of that until it expires: 25 TB for each hour of work, which is the main cost.
#   A lost replica  costs each of its agents 1.5 s of fetching at 25 Gbit/s, against 3.5 s of prefill.
#
# Without --cache-remote the number of replicas is the same, and a conversation that moves is prefilled once more.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: simmer
spec:
  serviceName: simmer-replicas
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: simmer}
  template:
    metadata:
      labels: {app: simmer}
    spec:
      # 5 seconds for running requests, and 60 for the cache to reach the store and the disk.
      terminationGracePeriodSeconds: 70
      # A service called simmer would otherwise add variables that begin with SIMMER_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: simmer
          # Built from Dockerfile.cuda, and pushed to your registry.
          image: simmer:cuda
          args: [-hf, "ggml-org/Qwen3-1.7B-GGUF:Q4_K_M", -c, "32768", --cache-ram, "16384", --cache-disk, "81920"]
          env:
            - {name: SIMMER_CACHE_REMOTE, value: "s3://my-bucket/simmer"}
            # For a store other than Amazon's, add AWS_ENDPOINT_URL.
            - {name: AWS_REGION, value: us-east-1}
          envFrom:
            - secretRef: {name: simmer}
          ports:
            - {name: http, containerPort: 8080}
          # The first start downloads the model.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "4", memory: 24Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: cache, mountPath: /cache}
  volumeClaimTemplates:
    - metadata: {name: models}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
    - metadata: {name: cache}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
---
# Its name has an address for each replica that is ready.
apiVersion: v1
kind: Service
metadata:
  name: simmer-replicas
spec:
  clusterIP: None
  selector: {app: simmer}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: simmer-haproxy
spec:
  # Each HAProxy orders the replicas as DNS gave them, so two would send one conversation to two places.
  replicas: 1
  selector:
    matchLabels: {app: simmer-haproxy}
  template:
    metadata:
      labels: {app: simmer-haproxy}
    spec:
      # The image's stop signal lets running replies finish.
      terminationGracePeriodSeconds: 600
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: haproxy
          image: haproxy:3.2
          env:
            - {name: FLEET_BIND, value: ":8080"}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            # HAProxy does not try the search domains.
            - {name: FLEET_SERVICE, value: "simmer-replicas.$(NAMESPACE).svc.cluster.local:8080"}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /usr/local/etc/haproxy}
      volumes:
        - name: config
          configMap: {name: simmer-haproxy}
---
apiVersion: v1
kind: Service
metadata:
  name: simmer
spec:
  selector: {app: simmer-haproxy}
  ports:
    - {name: http, port: 8080}
