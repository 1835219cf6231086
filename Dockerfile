# Any Python 3.11+ image with glibc will do as the base.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
# "[lab]" adds what the simulated accelerator needs on kind, and "[aws]" signs queries to Amazon's Prometheus.
ARG EXTRAS=""
# For a package mirror.
ARG PIP_INDEX_URL
COPY . /source
RUN python3 -m venv /opt/aiconform \
 && /opt/aiconform/bin/pip install --quiet --no-cache-dir --disable-pip-version-check "/source${EXTRAS}" \
 && /opt/aiconform/bin/pip uninstall --quiet --yes pip

FROM ${BASE}
COPY --from=build /opt/aiconform /opt/aiconform
# It writes only under /tmp and the report folder, so the root can be read-only.
ENV PATH=/opt/aiconform/bin:${PATH} HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /tmp
USER 65532:65532
ENTRYPOINT ["aiconform"]
CMD ["--help"]
