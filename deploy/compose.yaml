# PostgreSQL, a Ray head, and a worker with all the GPUs of its host. See docs/cluster.md.
name: drgctl

x-node: &node
  image: drgctl
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  shm_size: 12gb # Ray's object store takes up to 10 GB whatever this is, and the disk if it is less

x-token: &token
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a random secret, such as the output of openssl rand -hex 32}

services:
  db:
    image: postgres:17
    environment:
      POSTGRES_USER: drg
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a random secret}
    volumes: [db:/var/lib/postgresql/data]
    networks: [store]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=drg]
      interval: 5s
      retries: 20

  # The queue is served here. It takes no trials, and it alone reaches the database.
  head:
    <<: *node
    # The worker has not joined yet when the server shares out resources, so it is told them.
    command: >-
      sh -c "ray start --head --num-cpus=0 --num-gpus=0 --dashboard-host=0.0.0.0
      && exec drgctl serve --address auto --gpus-per-trial 1 --cpus-per-trial 4 --storage /runs"
    restart: unless-stopped
    environment:
      <<: *token
      DRG_DB: postgresql://drg@db/drg
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a random secret}
    volumes:
      - runs:/runs
      - cache:/home/drg/.cache
      - &study ${DRG_STUDY:?set it to the folder of your grid and data}:/study:ro
    networks: [ray, store]
    ports: ["127.0.0.1:8265:8265"]
    depends_on:
      db: {condition: service_healthy}
    healthcheck:
      test: [CMD, ray, health-check]
      interval: 10s
      timeout: 10s
      retries: 12

  worker:
    <<: *node
    command: ray start --block --address=head:6379
    environment: *token
    volumes:
      - runs:/runs
      - cache:/home/drg/.cache
      - *study # for images and model folders; text reaches workers through Ray
    networks: [ray]
    restart: unless-stopped
    depends_on:
      head: {condition: service_healthy}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

networks:
  ray:
  store: {internal: true}

volumes:
  cache:
  db:
  runs:
