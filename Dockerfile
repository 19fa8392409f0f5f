# One image for every Airflow service in docker-compose.yml. It also holds the crawlsift command.
FROM python:3.11-slim

COPY pyproject.toml README.md LICENSE /tmp/crawlsift/
COPY src /tmp/crawlsift/src
RUN pip install --no-cache-dir "/tmp/crawlsift[celery,delta,iceberg,records,warc]" && rm -r /tmp/crawlsift

# Containers run as the host's user, who has no entry here: Airflow takes its name from USER, and
# group 0 may write to its home.
ENV AIRFLOW_HOME=/opt/airflow HOME=/opt/airflow USER=airflow NUMBA_CACHE_DIR=/opt/airflow/kernels
COPY dags /opt/airflow/dags
# Compiles the kernels. They serve every machine that has the processor of the one that builds.
RUN python -c "import crawlsift, pyarrow; page = ' '.join(map(str, range(99))); \
crawlsift.dedupe(pyarrow.table({'text': [page, page + ' end']}), threads=1)" \
    && mkdir /opt/airflow/logs && chmod -R g=u /opt/airflow
WORKDIR /opt/airflow
USER 50000:0

CMD ["crawlsift", "--help"]
