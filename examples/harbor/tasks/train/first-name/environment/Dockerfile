FROM debian:stable-slim
WORKDIR /app
COPY names.txt .
