# From the repository's root: docker build -f deploy/Dockerfile -t tubelet .
FROM python:3.11-slim

# serve,tensorrt for an NVIDIA GPU; batch for a Dask worker.
ARG EXTRAS=serve
COPY pyproject.toml setup.py README.md LICENSE /src/
COPY tubelet /src/tubelet
RUN pip install --no-cache-dir "/src[${EXTRAS}]" \
    && rm -r /src \
    && useradd --create-home --uid 10001 tubelet \
    && install -d -o tubelet /cache \
    && install -d -o tubelet -m 700 /state

USER 10001
# /state keeps the cameras, with their passwords.
ENV TUBELET_CACHE=/cache XDG_STATE_HOME=/state
VOLUME /cache /state
EXPOSE 8000
HEALTHCHECK --start-period=10m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]

# It refuses to start without TUBELET_TOKEN. Arguments after the image's name are further options.
ENTRYPOINT ["tubelet", "serve", "--host", "0.0.0.0"]
