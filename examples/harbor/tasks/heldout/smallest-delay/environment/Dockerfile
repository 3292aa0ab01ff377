FROM debian:stable-slim
WORKDIR /app
COPY delays.txt .
