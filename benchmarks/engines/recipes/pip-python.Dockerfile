# A stack from wheels that exist only for some Pythons. python.txt says which.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY python.txt install_python.py /opt/
# The base's own Python runs the script, so that the new environment does not point into /tmp.
RUN python3 -m venv /tmp/installer \
    && /tmp/installer/bin/pip install --no-cache-dir --progress-bar off \
        --disable-pip-version-check --target /tmp/rattler "py-rattler>=0.30,<0.31" \
    && PYTHONPATH=/tmp/rattler python3 /opt/install_python.py \
        /opt/stack /tmp/conda "$(cat /opt/python.txt)" \
    && rm -rf /tmp/installer /tmp/rattler /tmp/conda
COPY packages.txt /opt/packages.txt
RUN /opt/stack/bin/python3 -m pip install --no-cache-dir --progress-bar off \
    --disable-pip-version-check --requirement /opt/packages.txt
ENV PATH=/opt/stack/bin:$PATH
