FROM debian:stable-slim
WORKDIR /app
COPY code.txt .
