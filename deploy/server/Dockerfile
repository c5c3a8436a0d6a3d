FROM python:3.14-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt onnxruntime
COPY . .
USER 65534:65534
EXPOSE 8000
ENTRYPOINT ["python", "server.py", "--host", "0.0.0.0", "--provider", "cpu"]
