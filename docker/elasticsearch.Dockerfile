# Elasticsearch with the plugin, compiled by the image's own JDK against its own jars.
ARG VERSION=9.5.3
FROM elasticsearch:${VERSION} AS engine

FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN pip install --no-cache-dir /source
COPY --from=engine /usr/share/elasticsearch/lib /elasticsearch/lib
COPY --from=engine /usr/share/elasticsearch/jdk /elasticsearch/jdk
RUN dssm plugin build --elasticsearch-home /elasticsearch --out /dssm-rerank.zip

FROM engine
COPY --from=build /dssm-rerank.zip /tmp/dssm-rerank.zip
RUN /usr/share/elasticsearch/bin/elasticsearch-plugin install --batch file:///tmp/dssm-rerank.zip
