# Build from the repository's root: docker build -f docker/Dockerfile -t cordwood .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
RUN python3 -m venv /opt/cordwood
COPY . /source
# A kernel that fails to compile does not fail pip, so look for it.
RUN /opt/cordwood/bin/pip install --no-cache-dir --disable-pip-version-check '/source[all]' \
 && ls /opt/cordwood/lib/*/site-packages/cordwood/_daemon/protocol/records/_kernel.*.so \
       /opt/cordwood/lib/*/site-packages/cordwood/_daemon/protocol/codec/_native.*.so \
 && /opt/cordwood/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
# nc is for other people's health checks. The base comes without the standard library's bytecode,
# which every start would then compile. The data paths are open to any user id, and a new volume
# takes its mode from them. Kafka's tools are where the images of Confluent, Apache and Bitnami
# have them.
RUN apt-get update && apt-get install -y --no-install-recommends netcat-openbsd \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m compileall -q -x 'test|site-packages|lib2to3|idlelib|tkinter|turtle' \
      "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && useradd --uid 1000 --no-create-home --home-dir /var/lib/cordwood cordwood \
 && install -d -m 777 /var/lib/cordwood /var/lib/kafka /var/lib/kafka/data \
      /bitnami /bitnami/kafka /bitnami/kafka/data /tmp/kraft-combined-logs /tmp/kafka-logs \
 && for bin in /usr/bin /opt/kafka/bin /opt/bitnami/kafka/bin; do \
      mkdir -p $bin; \
      for tool in kafka-topics kafka-broker-api-versions; do \
        ln -s /usr/local/lib/kafka-tool $bin/$tool; \
        ln -s /usr/local/lib/kafka-tool $bin/$tool.sh; \
      done; \
    done \
 && ln -s /opt/cordwood/bin/cordwood /usr/local/bin/
COPY --from=build /opt/cordwood /opt/cordwood
COPY docker/server.properties /etc/cordwood/
COPY docker/cordwood-entrypoint /usr/local/bin/
COPY docker/kafka-tool /usr/local/lib/

# CONFIG and FROM_ENV let a bare `cordwood health` find the listener.
ENV PATH=/opt/cordwood/bin:$PATH \
    CORDWOOD_CONFIG=/etc/cordwood/server.properties \
    CORDWOOD_FROM_ENV=true \
    CORDWOOD_IMPORT_TO=/var/lib/cordwood
USER 1000
VOLUME /var/lib/cordwood
EXPOSE 9092
HEALTHCHECK --interval=5s --timeout=5s --start-period=1m CMD ["cordwood", "health"]
ENTRYPOINT ["cordwood-entrypoint"]
