FROM debian:stable-slim
WORKDIR /app
COPY app.ini .
