# llama.cpp's own server image, with the Python that the load generator and the GGUF conversion need.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 python3-numpy \
    && rm -rf /var/lib/apt/lists/*
# The image finds its program and libraries only from /app as the working folder.
ENV PATH=/app:$PATH LD_LIBRARY_PATH=/app:$LD_LIBRARY_PATH
HEALTHCHECK NONE
