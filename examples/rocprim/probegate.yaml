# rocPRIM's lint, build, package and test stages for Linux. It goes at the top of rocPRIM's checkout.
# The images need hipcc, CMake, Ninja, git and GoogleTest. The build is kept between runs, so after
# an edit only what depends on that file is compiled.
version: 1
name: rocprim
gpu: { arch: gfx942 }
# The copyright check asks git which files differ from a commit.
with_git: true
vars:
  # `--set PROGRAMS=test_invoke_result` builds one program, and `-- -R invoke_result` runs it.
  PROGRAMS: all
  BASE: HEAD

x-built: &built
  caches: { build: build }
  prepare:
    run:
      - sh
      - -ec
      - |
        cmake -G Ninja -B build -D CMAKE_CXX_COMPILER=hipcc -D GPU_TARGETS=${{ gpu.arch }} \
          -D BUILD_TEST=ON -D BUILD_EXAMPLE=ON
        ninja -C build $PROGRAMS
    # As a variable, it can change without emptying the build folder.
    env: { PROGRAMS: "${{ vars.PROGRAMS }}" }
    inputs: [CMakeLists.txt, "cmake/**", "common/**", "rocprim/**", "test/**", "example/**"]
    timeout: 3h

targets:
  hip-6.4: { <<: *built, image: "my/hip:6.4", rocm: "6.4" }
  hip-7.2: { <<: *built, image: "my/hip:7.2", rocm: "7.2" }
  # So that the check and the package do not wait for a build.
  plain: { image: "my/hip:7.2" }

gates:
  copyright:
    targets: [plain]
    run: [scripts/copyright-date/check-copyright.sh, -v, -d, "${{ vars.BASE }}"]
    canaries:
      rocprim/include/rocprim/rocprim.hpp: "// Copyright (c) 2019 Advanced Micro Devices, Inc. All rights reserved.\n"

  package:
    targets: [plain]
    run:
      - sh
      - -ec
      - |
        cmake -G Ninja -B package -D CMAKE_CXX_COMPILER=hipcc -D GPU_TARGETS=${{ gpu.arch }}
        cd package
        cpack -G 'DEB;ZIP'
    expect: { files: ["package/rocprim*.deb", "package/rocprim*.zip"] }

  test:
    targets: [hip-6.4, hip-7.2]
    gpu: { count: 1 }
    env: { HSA_ENABLE_SDMA: "0" }
    run: [ctest, --test-dir, build, --output-on-failure, --output-junit, ../report.xml]
    timeout: 2h
    expect: { junit: { path: report.xml } }
