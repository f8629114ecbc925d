ARG BASE
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-15 && rm -rf /var/lib/apt/lists/*
USER postgres
ENV PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data PGDATABASE=shop
COPY shop.sql /
# The rows are loaded now, so that a cell only has to start the server.
RUN initdb --auth=trust --encoding=UTF8 --no-sync && echo "fsync = off" >> $PGDATA/postgresql.conf \
    && pg_ctl start && createdb && psql -v ON_ERROR_STOP=1 -f /shop.sql && pg_ctl stop
VOLUME /var/lib/postgresql/data
CMD ["postgres"]
