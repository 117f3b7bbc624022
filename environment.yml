# conda env create -f environment.yml && conda activate bias-audit
# Run that from this folder. It installs the workbook too, so `bias-audit` is then on PATH.
name: bias-audit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - charset-normalizer>=3.4
  - cloudpickle>=3.0
  - python-duckdb>=1.5
  - ipykernel>=6.29
  - ipython>=9.6
  - jinja2>=3.1
  - jupyter>=1.1
  - matplotlib-base>=3.9
  - narwhals>=2.10.1
  - nbconvert>=7.16.6
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2.2
  - papermill>=2.6
  - psutil>=5.9
  - pyarrow>=17
  - pydantic>=2.10
  - pyyaml>=6.0
  - requests>=2.32
  - scikit-learn>=1.6
  - scipy>=1.13
  - shap>=0.47
  - statsmodels>=0.14.4
  - threadpoolctl>=3.1
  - pip
  - pip:
      - fairlearn>=0.12
      - --editable .
