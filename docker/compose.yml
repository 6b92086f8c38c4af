# docker compose -f docker/compose.yml run --rm demo
# Afterwards the reranked index `demo` answers at 127.0.0.1:9200, until `down`. Security is off.
name: dssm-demo
services:
  opensearch:
    build: {context: .., dockerfile: docker/opensearch.Dockerfile}
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    ports: ["127.0.0.1:9200:9200"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      interval: 5s
      retries: 60
  demo:
    build: {context: .., dockerfile: docker/train.Dockerfile}
    command: [demo, --on, "http://opensearch:9200"]
    depends_on:
      opensearch: {condition: service_healthy}
