# An execution environment for AWX, in which ansible-playbook is callsheet. From a checkout:
#   tools/release && ansible-builder build --file packaging/execution-environment.yml --tag callsheet-ee \
#     --build-arg EE_BASE_IMAGE=YOUR_IMAGE
# The image needs Python, an OpenSSH client, and glibc 2.28 or later.
version: 3
images:
  base_image:
    name: debian:12
dependencies:
  python_interpreter: {python_path: /usr/bin/python3}
  ansible_core: {package_pip: ansible-core}
  ansible_runner: {package_pip: ansible-runner}
additional_build_files:
  - {src: ../target/dist/*x86_64.whl, dest: wheels}
additional_build_steps:
  prepend_base:
    - ENV PIP_BREAK_SYSTEM_PACKAGES=1
    - RUN if command -v apt-get; then apt-get update && apt-get install -y python3-pip openssh-client; fi
  append_final:
    - COPY _build/wheels /tmp/wheels
    - RUN python3 -m pip install /tmp/wheels/*.whl && callsheet link /opt/callsheet
    - ENV PATH=/opt/callsheet:$PATH
options:
  package_manager_path: /bin/true
