# Publishes the wheel and a multi-architecture image for a tag such as v0.1.0.
# This workflow has never been run. docs/reference/releasing.md says what was checked, and lists its settings.
name: Release
on:
  push:
    tags: ["v[0-9]*"]
permissions: {}

jobs:
  wheel:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Check that the tag is the package's version
        run: |
          version=$(python -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but pyproject.toml has version $version"
            exit 1
          fi
      - name: Build the wheel
        run: python -m pip wheel --no-deps --wheel-dir dist .
      - name: Check that it installs and runs, away from the sources
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet dist/*.whl
          cd "$RUNNER_TEMP"
          venv/bin/aiconform list
          test "$(venv/bin/aiconform images | tail -n 1)" = "aiconform:${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error

  image:
    needs: wheel
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    env:
      REGISTRY: ${{ vars.REGISTRY }} # a host and an optional path, as in the config's images.registry
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Name the image as `aiconform images` does
        run: echo "IMAGE=${REGISTRY:?set this repository variable}/aiconform:${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
      - name: Check that each architecture's image runs
        run: |
          for platform in linux/amd64 linux/arm64; do
            docker buildx build --platform "$platform" --tag "$IMAGE" --load .
            docker run --rm --read-only --tmpfs /tmp --platform "$platform" "$IMAGE" list
          done
      - name: Push it
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          printf '%s' "$PASSWORD" | docker login --username "$USERNAME" --password-stdin "${REGISTRY%%/*}"
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE" --push .

  release:
    needs: image
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: wheel
          path: dist
      - name: Attach the wheel to a GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/*.whl --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
