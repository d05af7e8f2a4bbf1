name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the tag, and build the wheel and the chart
        run: make dist TAG="$GITHUB_REF_NAME"
      - name: Build the image
        run: |
          version=${GITHUB_REF_NAME#v}
          image=hypershift-exporter:$version
          docker build --label "org.opencontainers.image.version=$version" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" --tag "$image" .
          test "$(docker run --rm --read-only "$image" --version)" = "hypershift-exporter $version"
          docker save --output "dist/hypershift-exporter-$version-image.tar" "$image"
          gzip dist/*-image.tar
      - name: List the checksums
        working-directory: dist
        run: sha256sum -- *.whl *.tgz *.tar.gz > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  test:
    needs: build
    uses: ./.github/workflows/ci.yaml

  # Only this job may write, and it runs none of the project's code.
  draft:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --title "${GITHUB_REF_NAME#v}" \
            --notes "CHANGELOG.md has the changes and the upgrade steps."
