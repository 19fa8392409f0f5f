# Airflow with Celery workers. See docs/airflow.md.
#
#   python3 scripts/compose_env.py
#   docker compose up --build --detach --scale worker=4

name: crawlsift

x-environment: &environment
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__PARALLELISM: ${PARALLELISM:-128}
  AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG: ${PARALLELISM:-128}
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run python3 scripts/compose_env.py}
  AIRFLOW__API__BASE_URL: http://127.0.0.1:${UI_PORT:-8080}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run python3 scripts/compose_env.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run python3 scripts/compose_env.py}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run python3 scripts/compose_env.py}@postgres:5432/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run python3 scripts/compose_env.py}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: ${TASKS_PER_WORKER:-2}
  # Redis hands a task out again after this long, so it must outlast the longest time-out.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: 86400
  # The defaults of these two, a few seconds, run out on a machine that is merely busy.
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: 30
  AIRFLOW__CELERY__OPERATION_TIMEOUT: 30
  # How long a lost worker's task waits to be tried again.
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: 120

  CRAWLSIFT_LANDING: ${CRAWLSIFT_LANDING-/data/crawls}
  CRAWLSIFT_LAKE: ${CRAWLSIFT_LAKE-/data/lake}
  # Each of these is passed on if .env or the shell sets it.
  CRAWLSIFT_CONFIG:
  CRAWLSIFT_SCHEDULE:
  CRAWLSIFT_TIMEZONE:
  CRAWLSIFT_SINCE:
  CRAWLSIFT_QUIET_MINUTES:
  CRAWLSIFT_EXPORT_TO:
  CRAWLSIFT_EXPORT_FORMAT:
  CRAWLSIFT_EXPORT_COMPRESSION:
  CRAWLSIFT_EXPORT_ROWS:
  CRAWLSIFT_EXPORT_ANNOTATE:
  CRAWLSIFT_EXPORT_COLUMNS:
  CRAWLSIFT_MAX_REJECTED_SHARE:
  CRAWLSIFT_MAX_EMPTY_SHARE:
  CRAWLSIFT_THREADS:
  CRAWLSIFT_MEMORY:
  CRAWLSIFT_DEVICE:
  CRAWLSIFT_BATCH_SIZE:
  CRAWLSIFT_BATCH_SHARDS:
  CRAWLSIFT_SMALL_WORK_BYTES:
  CRAWLSIFT_PARTITION_DOCUMENTS:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:
  AWS_MAX_ATTEMPTS:
  AWS_RETRY_MODE:
  AWS_REQUEST_PAYER:

x-airflow: &airflow
  build: .
  user: "${HOST_UID:?run python3 scripts/compose_env.py}:0"
  init: true
  restart: unless-stopped
  environment: *environment
  volumes:
    - ${DATA_FOLDER:-./data}:/data
    - logs:/opt/airflow/logs
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-patient: &patient
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, -c, max_connections=500]
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python3 scripts/compose_env.py}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server that the image starts to initialize itself does not answer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s
      retries: 20

  redis:
    image: redis:7.0
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run python3 scripts/compose_env.py}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run python3 scripts/compose_env.py}
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      retries: 20

  migrate:
    <<: *airflow
    command: [airflow, db, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  api-server:
    <<: *airflow
    command:
      - sh
      - -c
      - >-
        printf '{"admin": "%s"}' "$$ADMIN_PASSWORD"
        > "$$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated"
        && exec airflow api-server
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run python3 scripts/compose_env.py}
    ports:
      - 127.0.0.1:${UI_PORT:-8080}:8080
    healthcheck:
      <<: *patient
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8080/api/v2/monitor/health")

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *patient
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *patient
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  worker:
    <<: *airflow
    command: [airflow, celery, worker, --skip-serve-logs]
    depends_on:
      api-server: { condition: service_healthy }
    healthcheck:
      <<: *patient
      test:
        - CMD-SHELL
        - >-
          celery --app airflow.providers.celery.executors.celery_executor.app
          inspect ping --timeout 10 --destination "celery@$$HOSTNAME"

volumes:
  postgres:
  logs:
