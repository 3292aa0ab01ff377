- model_id: local
  model_name: local
  api_base: http://127.0.0.1:8080/v1
