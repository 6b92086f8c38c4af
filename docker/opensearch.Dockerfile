# OpenSearch with the plugin, compiled by the image's own JDK against its own jars.
ARG VERSION=3.5.0
FROM opensearchproject/opensearch:${VERSION} AS engine

FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN pip install --no-cache-dir /source
COPY --from=engine /usr/share/opensearch/lib /opensearch/lib
COPY --from=engine /usr/share/opensearch/jdk /opensearch/jdk
RUN dssm plugin build --opensearch-home /opensearch --out /dssm-rerank.zip

FROM engine
COPY --from=build /dssm-rerank.zip /tmp/dssm-rerank.zip
RUN /usr/share/opensearch/bin/opensearch-plugin install --batch file:///tmp/dssm-rerank.zip
