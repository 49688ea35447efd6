# Any Debian-like image with Python 3.11 or newer as `python3`, with venv.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/assign
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY assign assign
COPY admin admin
COPY migrations migrations
RUN /opt/assign/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin assign \
    && install -d -o assign -g assign -m 700 /data
COPY --from=build /opt/assign /opt/assign
ENV PATH=/opt/assign/bin:$PATH ASSIGN_DATA_DIR=/data
USER 10001:10001
WORKDIR /data
# Keep it with PostgreSQL too: answered exposures wait here until they are stored.
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s \
    CMD ["python3", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8000, timeout=2); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["assign"]
CMD ["serve", "--host", "0.0.0.0"]
