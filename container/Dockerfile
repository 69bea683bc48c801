# From the checkout:  docker build --file container/Dockerfile --tag skillos .
FROM nvidia/cuda:13.0.2-devel-ubuntu24.04
RUN apt-get update && apt-get install -y --no-install-recommends cmake g++ make python3.12-dev python3.12-venv \
    && rm -rf /var/lib/apt/lists/*
COPY . /opt/skillos
RUN /opt/skillos/container/install.sh /opt/venv
ENV PATH=/opt/venv/bin:$PATH
