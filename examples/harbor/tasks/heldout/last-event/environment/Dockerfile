FROM debian:stable-slim
WORKDIR /app
COPY events.txt .
