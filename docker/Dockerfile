# Build from the repository root: docker build -f docker/Dockerfile -t sitewatch .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/sitewatch \
    && /opt/sitewatch/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres,aws]"

FROM python:3.11-slim
COPY --from=build /opt/sitewatch /opt/sitewatch
RUN useradd --uid 10001 --create-home --home-dir /data sitewatch
ENV PATH=/opt/sitewatch/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    SITEWATCH_DATA=/data
USER 10001
WORKDIR /data
EXPOSE 6066
HEALTHCHECK --interval=15s --start-period=60s CMD ["python", "-c", \
    "import os, urllib.request as u; u.urlopen('http://127.0.0.1:%s/health/live' % os.getenv('SITEWATCH_API_PORT', 6066))"]
CMD ["faust", "-A", "app", "worker"]
