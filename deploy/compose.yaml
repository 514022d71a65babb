# docker compose -f deploy/compose.yaml --profile cpu up     (or: --profile cuda)
name: simmer

x-simmer: &simmer
  environment:
    LLAMA_ARG_HF_REPO: ${LLAMA_ARG_HF_REPO:-ggml-org/Qwen3-1.7B-GGUF:Q4_K_M}
    LLAMA_ARG_CTX_SIZE: ${LLAMA_ARG_CTX_SIZE:-16384}
    LLAMA_API_KEY:
    HF_TOKEN:
  # Set LLAMA_API_KEY before opening this to other machines.
  ports: ["127.0.0.1:8080:8080"]
  volumes: ["models:/models", "cache:/cache"]
  restart: unless-stopped
  # Requests get 5 s to end, and the cache then 60 s to reach the disk.
  stop_grace_period: 70s

services:
  cpu:
    <<: *simmer
    profiles: [cpu]
    image: simmer:cpu
    pull_policy: build
    build: {context: .., dockerfile: Dockerfile.cpu}

  cuda:
    <<: *simmer
    profiles: [cuda]
    image: simmer:cuda
    pull_policy: build
    build: {context: .., dockerfile: Dockerfile.cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  models:
  cache:
