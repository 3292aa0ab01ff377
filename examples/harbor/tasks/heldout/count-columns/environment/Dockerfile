FROM debian:stable-slim
WORKDIR /app
COPY table.csv .
