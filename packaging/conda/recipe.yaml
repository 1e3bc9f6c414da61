# This recipe builds the checkout that it lies in. `make conda` runs it with rattler-build.
context:
  version: ${{ load_from_file("../../pyproject.toml").project.version }}

package:
  name: jitstash
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  skip: not linux
  python:
    version_independent: true # The extensions use the stable ABI.
  script: ${{ PYTHON }} -m pip install --no-deps --no-build-isolation --verbose .

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=3.25
    - ninja
  host:
    - python 3.11.*
    - python-abi3 3.11.*
    - pip
    - scikit-build-core >=0.11
    - cli11
    - cpp-expected
    - fmt
    - nlohmann_json
    - tomlplusplus
    - xxhash
    - zstd-static
  run:
    - python >=3.11
  # These are compiled in.
  ignore_run_exports:
    by_name: [fmt, tomlplusplus, xxhash, zstd]

tests:
  - script: bash test.sh
    files:
      recipe: [test.sh]
      source: [tests/consumer/]
    requirements:
      run:
        - ${{ compiler("c") }}
        - ${{ stdlib("c") }}
        - numba
        - pkg-config

about:
  summary: A cluster-safe cache for JIT-compiled kernels
  license: Apache-2.0
  license_file: LICENSE
