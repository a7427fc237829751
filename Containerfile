# PostgreSQL with nvwal, used like the official image; see docs/containers.md.

ARG BASE=debian:bookworm-slim
ARG PG_MAJOR=18

FROM ${BASE} AS build
ARG PG_MAJOR
ARG PG_RELEASE
ARG PG_CONFIGURE
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /nvwal
RUN make --directory /nvwal clean postgres install PREFIX=/opt/nvwal
# The packages with the libraries that it links to.
RUN objdump --private-headers /opt/nvwal/bin/* /opt/nvwal/lib/postgresql/*.so /opt/nvwal/lib/*.so | \
	awk '$1 == "NEEDED" { print "*/" $2 }' | sort -u | xargs dpkg-query --search 2>/dev/null | \
	cut -d : -f 1 | sort -u >/opt/nvwal/packages

FROM ${BASE}
ARG PG_MAJOR
COPY --from=build /opt/nvwal /opt/nvwal
RUN groupadd --system --gid 999 postgres && \
	useradd --system --uid 999 --gid postgres --home-dir /var/lib/postgresql --shell /bin/bash postgres
# libnss-unknown gives every UID a name, without which initdb and libpq do not run.  After it, no UID is free.
RUN apt-get update && \
	DEBIAN_FRONTEND=noninteractive xargs --arg-file /opt/nvwal/packages \
		apt-get install -y --no-install-recommends libnss-unknown locales tzdata xz-utils zstd && \
	rm -r /var/lib/apt/lists/* && \
	localedef --inputfile en_US --charmap UTF-8 en_US.UTF-8
RUN install -d -o postgres -g postgres -m 1777 /var/lib/postgresql /var/run/postgresql && \
	mkdir /docker-entrypoint-initdb.d && \
	printf '%s\n' "listen_addresses = '*'" "unix_socket_directories = '/var/run/postgresql, /tmp'" \
		"shared_preload_libraries = 'nvwal'" >>/opt/nvwal/share/postgresql/postgresql.conf.sample
COPY scripts/entrypoint.sh /usr/local/bin/docker-entrypoint.sh

ENV PATH=/opt/nvwal/bin:$PATH LANG=en_US.utf8 PG_MAJOR=$PG_MAJOR PGDATA=/var/lib/postgresql/$PG_MAJOR/docker
VOLUME /var/lib/postgresql
EXPOSE 5432
# A fast shutdown, which drains the ring.
STOPSIGNAL SIGINT
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["postgres"]
