ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
COPY requirements/runtime.txt requirements/
# The environment gets no pip of its own. Only wheels are accepted, so no dependency runs a build script.
RUN python -m venv --without-pip /opt/hypershift-exporter \
 && python -m pip --python /opt/hypershift-exporter install --no-cache-dir --no-compile --no-deps \
      --only-binary :all: --requirement requirements/runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY exporter exporter
# Bytecode that ignores timestamps stays valid when a builder resets them.
RUN python -m pip --python /opt/hypershift-exporter install --no-cache-dir --no-compile --no-deps . \
 && python -m pip --python /opt/hypershift-exporter check \
 && python -m compileall -q --invalidation-mode unchecked-hash /opt/hypershift-exporter

FROM ${BASE}
LABEL org.opencontainers.image.title="hypershift-exporter" \
      org.opencontainers.image.description="Prometheus exporter and billing aggregator for HyperShift" \
      org.opencontainers.image.licenses="Apache-2.0"
# The base has no bytecode for the standard library, and a read-only root could not keep any.
# OpenShift assigns its own user ID, always in group 0.
RUN python -m compileall -q --invalidation-mode unchecked-hash -x '/tests?/' /usr/local/lib \
 && install -d -o 65532 -g 0 -m 0770 /var/lib/hypershift-exporter
COPY --from=build /opt/hypershift-exporter /opt/hypershift-exporter
ENV PATH=/opt/hypershift-exporter/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    XDG_STATE_HOME=/var/lib \
    HYPERSHIFT_EXPORTER_LISTEN=:8080
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["hypershift-exporter"]
CMD ["serve", "--auth-kubernetes"]
