# POSTGRES_PASSWORD=$(openssl rand -hex 16) docker compose up
# Keep that password for later starts. The first start prints a token and a link to the admin UI.
services:
  assign:
    build: .
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    environment:
      ASSIGN_DATABASE_URL: postgresql://assign@postgres/assign
      PGPASSWORD: ${POSTGRES_PASSWORD:?set a password for the database}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - assign-data:/data
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 30s

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: assign
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password for the database}
    volumes:
      - postgres-data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, assign]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  assign-data:
  postgres-data:
