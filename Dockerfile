# An image for Spark on Kubernetes: see docs/platforms/kubernetes.md.
ARG SPARK_IMAGE=spark:4.0.1-python3
FROM ${SPARK_IMAGE}

# Kernels are compiled for this kind of processor, so the nodes need not be like the builder.
# x86-64-v3 has AVX2, and x86-64-v4 also AVX-512. On Arm, give generic or neoverse-n1.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=${CPU} NUMBA_CPU_FEATURES=""

USER root
COPY pyproject.toml README.md /opt/cardume/source/
COPY lib /opt/cardume/source/lib
RUN python3 -m pip install --no-cache-dir --upgrade pip \
    && python3 -m pip install --no-cache-dir "/opt/cardume/source[geo,lakes]" \
    && rm -r /opt/cardume/source \
    && cardume warm-up
COPY jobs /opt/cardume/jobs
COPY conf /opt/cardume/conf
USER spark
