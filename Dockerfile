# TensorFlow's wheels bring CUDA and cuDNN, so the host needs only NVIDIA's driver and container toolkit.
# With no GPU the same image runs on the CPU.
FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    GLIBC_TUNABLES=glibc.malloc.hugetlb=1

# A layer of its own, so that a change to tfinput does not download these gigabytes again.
RUN pip install "tensorflow[and-cuda]==2.22.0"

COPY pyproject.toml README.md LICENSE /src/
COPY tfinput /src/tfinput
RUN pip install "/src[text,tfds]" \
    && useradd --create-home --uid 1000 tfinput

USER 1000
WORKDIR /home/tfinput
ENTRYPOINT ["tfinput"]
CMD ["--help"]
