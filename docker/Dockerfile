# docker build -f docker/Dockerfile -t driftwire .
FROM python:3.11-slim AS build
ARG EXTRAS=avro,protobuf
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/driftwire \
 && pip --python /opt/driftwire/bin/python install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim
COPY --from=build /opt/driftwire /opt/driftwire
ENV PATH=/opt/driftwire/bin:$PATH PYTHONUNBUFFERED=1
# Mount the config here, as config.yaml.
WORKDIR /etc/driftwire
USER 10001:10001
EXPOSE 7468
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 7468); c.request('GET', '/healthz'); r = c.getresponse(); print(r.read().decode()); raise SystemExit(r.status != 200)"]
ENTRYPOINT ["driftwire"]
CMD ["run", "--http", "0.0.0.0:7468"]
