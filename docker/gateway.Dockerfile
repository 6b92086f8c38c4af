# The gateway. Give it DSSM_URL, and publish its port only where your application can reach it.
FROM python:3.11-slim-bookworm
COPY . /source
RUN pip install --no-cache-dir '/source[serve,aws]' && useradd --create-home --uid 1000 dssm
USER 1000
EXPOSE 9280
HEALTHCHECK CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:9280/_dssm/health')"]
ENTRYPOINT ["dssm", "serve", "--host", "0.0.0.0", "--port", "9280"]
