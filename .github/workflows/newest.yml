name: Newest PostgreSQL releases

# Daily, as a security release can come outside PostgreSQL's quarterly schedule.
on:
  schedule:
    - cron: '17 5 * * *'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check-newest:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:bookworm
      options: --init
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: make check-newest
