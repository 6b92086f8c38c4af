# Training. PyTorch's wheels bring CUDA, so the host needs only NVIDIA's driver and container toolkit.
FROM python:3.11-slim-bookworm
COPY . /source
RUN pip install --no-cache-dir '/source[teacher,aws,s3]' && useradd --create-home --uid 1000 dssm
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /home/dssm
ENTRYPOINT ["dssm"]
